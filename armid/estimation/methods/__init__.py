"""The estimators, each of which takes a `Problem` to a `MethodResult`. `choice.py` lists them."""
