"""`native=True`: runs a torchvision folder of images on the native pipeline, in the guard's place.

May import: _epochs, _sampling, _judging, _stock_torch.
"""
