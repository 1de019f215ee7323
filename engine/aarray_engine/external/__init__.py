"""Work that ends elsewhere: on a disk thread, or on another machine."""
