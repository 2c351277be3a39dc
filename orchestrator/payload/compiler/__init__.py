"""The program that stands in front of a build's compilers. It records each call, and reuses objects.

    the build -> a script with the compiler's name -> front.py -> ccache, or else the compiler

It also keeps the links of extension modules: see `linking/`.
It starts once for each object, so it imports little. It must run on Python 3.9.
"""
