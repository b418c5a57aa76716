"""The rules that come with cutlint, installed as `cutlint_rules`."""
