"""What is measured directly on a recording's trials, with no model of the limb."""
