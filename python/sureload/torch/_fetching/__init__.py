"""Makes one step's batch from a request, in a worker or in the main process: it calls the dataset
under watch, has the samples judged, and fills the places of bad ones.

May import: _judging, _explaining, _stock_torch.
"""
