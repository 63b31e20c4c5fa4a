"""Training a back-off acoustic model as MapReduce."""
