"""The stubs of `timerd_client.v1`, under the names that protoc gives to those that users generate.

A generated `timerd/v1` folder is hidden by this package, and its imports arrive here.
"""
