"""`PMAT_CHECK=1`: each kernel is compared with plain NumPy. No op imports this while that is off."""
