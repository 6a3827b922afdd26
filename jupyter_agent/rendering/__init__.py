"""Static HTML with a plain-text twin. Nothing here touches a kernel, a file or the network."""
