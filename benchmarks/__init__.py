"""Speed and memory of eqk beside its peers. docs/performance.md gives the method."""
