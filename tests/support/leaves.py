"""Small arrays that take gradients."""

import aarray as aa


def leaf(values, **options):
    x = aa.asarray(values)
    x.attach_grad(**options)
    return x


def listed(x):
    return x.tolist().result()
