"""The HTTP service and its pages. It needs the extra `serve`."""
