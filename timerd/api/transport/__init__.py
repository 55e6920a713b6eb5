"""The gRPC and HTTP servers, and TLS. They turn bytes into calls on `Service`."""
