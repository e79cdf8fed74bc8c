"""Arrays alone: blocks, the kernels and their NumPy twins, threads, and factorisations."""
