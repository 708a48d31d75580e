"""Loading settings, and translating them into the specs of the stages."""
