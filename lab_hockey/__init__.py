"""Hockey's own commands, which `lab` finds through the `lab.commands` entry point group."""
