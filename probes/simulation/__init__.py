"""A seeded model of a network, its faults, and what tests would measure on it. It needs no Django and sends nothing."""
