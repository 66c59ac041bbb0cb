"""PBM, PGM, PPM, PAM and PFM."""
