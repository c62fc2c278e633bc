"""Learning by gradient: VDN and its kin, NAC, imitation and observation encoders."""
