# The shared tier.
