"""Libraries that no wheel holds and that we have no list of symbols for, and what each could define."""

import re
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from packaging.utils import canonicalize_name

from orchestrator.formats.binaries.names import base_name, is_hashed


class Presence(Enum):
    """How far a wheel can count on a library."""

    PROMISED = auto()
    """The platform's tag promises it."""
    HOST = auto()
    """Drivers, desktops and cluster software: the user's machine supplies it, and no wheel should."""
    COMMON = auto()
    """Nearly every distribution installs it, though a bare container may not."""


class OutsideLibrary(NamedTuple):
    presence: Presence
    name: str
    """A regular expression for the start of its file name, in any letter case."""
    symbols: str = ""
    """A regular expression for the start of its symbols, and of those of the libraries that it needs.

    A Windows DLL needs none, because each import names its DLL.
    """

    def could_define(self, symbol: str) -> bool:
        return bool(self.symbols) and re.match(self.symbols, symbol) is not None


_X11 = r"_?X[A-Za-z0-9]|_?xcb_"
_GL = rf"_?(gl|egl)[A-Z]|_glapi_|__gl|{_X11}"
_GTK = r"_?(gtk|gdk|atk|pango|cairo|hb|g)_"
_KERBEROS = r"gss_|GSS_|gssspnego_|krb5|k5_|profile_"
_COM_ERR = r"com_(err|right)|error_(message|table)|(add|remove|init)_error_table|(re)?set_com_err|_et_list"

_PROMISED, _HOST, _COMMON = Presence.PROMISED, Presence.HOST, Presence.COMMON
_LIBRARIES = (
    OutsideLibrary(_PROMISED, r"lib(X11|Xext|Xrender)\.so", rf"{_X11}|DPMS"),
    OutsideLibrary(_PROMISED, r"lib(ICE|SM)\.so", r"_?(Ice|Sm[cs])[A-Z]"),
    OutsideLibrary(_PROMISED, r"libGL\.so", _GL),
    OutsideLibrary(_PROMISED, r"libg(lib|object|thread)-2\.0\.so", r"_?g_|glib_"),
    OutsideLibrary(_PROMISED, r"libexpat\.so", r"XML_"),
    OutsideLibrary(_PROMISED, r"libatomic\.so", r"(__)?atomic_"),
    OutsideLibrary(_PROMISED, r"libmvec\.so", r"_ZGV[a-z][MN]"),
    OutsideLibrary(_PROMISED, r"libnsl\.so", r"_*(yp|nis_|xdr_)"),
    OutsideLibrary(_HOST, r"libcuda\.so", r"cu[A-Z]|cudbg"),
    OutsideLibrary(_HOST, r"libnvidia-|libnvcuvid|libnvoptix", r"_?[Nn][Vv]|cu[A-Z]|cuvid|optix"),
    OutsideLibrary(_HOST, r"nv(cuda|ml|cuvid|api|encodeapi)\w*\.dll|(ze_loader|vulkan-1|msmpi|impi)\.dll"),
    OutsideLibrary(_HOST, r"libze_loader", r"ze[lstx]?[A-Z]"),
    OutsideLibrary(_HOST, r"(lib)?opencl\.", r"cl[A-Z]"),
    OutsideLibrary(_HOST, r"libvulkan", r"vk[A-Z]"),
    OutsideLibrary(_HOST, r"lib(EGL|GLESv\w+|GLX|OpenGL)\.so", _GL),
    OutsideLibrary(_HOST, r"libGLU\.so", rf"glu[A-Z]|{_GL}"),
    OutsideLibrary(_HOST, r"lib(gbm|drm\w*)\.so", r"gbm_|drm[A-Z_]|amdgpu_"),
    OutsideLibrary(_HOST, r"libva(-\w+)?\.so|libvdpau\.so", r"va[A-Z]|vdp_"),
    OutsideLibrary(_HOST, r"libxcb|(?-i:libX)[\w-]+\.so", _X11),
    OutsideLibrary(_HOST, r"lib(gtk|gdk|gdk_pixbuf|atk|gio|gmodule|pango\w*)-|lib(cairo|harfbuzz)[.-]", _GTK),
    OutsideLibrary(_HOST, r"libgst\w+-1\.0\.so", r"_?(gst|g)_"),
    OutsideLibrary(_HOST, r"libcups\.so", r"_?(cups|ipp|ppd|http)[A-Z]"),
    OutsideLibrary(_HOST, r"libpcsclite\.so", r"SCard|g_rgSCard|pcsc_"),
    OutsideLibrary(_HOST, r"libxkbcommon", r"xkb_|xcb_"),
    OutsideLibrary(_HOST, r"libwayland", r"wl_"),
    OutsideLibrary(_HOST, r"libdbus", r"_?dbus_"),
    OutsideLibrary(_HOST, r"libasound", r"_*snd_"),
    OutsideLibrary(_HOST, r"lib(pulse|jack|pipewire)", r"pa_|jack_|pw_"),
    OutsideLibrary(_HOST, r"libudev", r"udev_"),
    OutsideLibrary(_HOST, r"lib(fontconfig|freetype)\.so", r"Fc[A-Z]|FTC?_|TT_"),
    OutsideLibrary(_HOST, r"lib(ibverbs|rdmacm|mlx5)\.", r"_?ibv_|rdma_|mlx5dv_|verbs_"),
    OutsideLibrary(_HOST, r"libfabric\.", r"fi_"),
    OutsideLibrary(_HOST, r"libp?mpi(_abi)?\.", r"P?MPI[RX]?_|p?mpi_|o(mpi|pal)_|OMPI_"),
    # Microsoft's redistributable runtimes. Their debug builds, whose names end in "d", may not be redistributed.
    OutsideLibrary(_HOST, r"(msvcp|vcomp|concrt)1\d0(_\d|_atomic_wait|_codecvt_ids)?\.dll|vcruntime140_threads\.dll"),
    OutsideLibrary(_COMMON, r"libgomp\.so\.1(\.0\.0)?$", r"GO(MP|ACC)_|omp_|acc_"),
    OutsideLibrary(_COMMON, r"libquadmath\.so\.0$", r"[a-z0-9]+q$|quadmath_|strtoflt128"),
    OutsideLibrary(_COMMON, r"libcom_err\.so\.2$", _COM_ERR),
    OutsideLibrary(_COMMON, r"lib(gssapi_krb5\.so\.2|krb5\.so\.3|k5crypto\.so\.3)$", f"{_KERBEROS}|{_COM_ERR}"),
    OutsideLibrary(_COMMON, r"lib(gpg-error\.so\.0|gcrypt\.so\.20)$", r"_?gpg(rt)?_|gcry_"),
    OutsideLibrary(_COMMON, r"libzstd\.so\.1$", r"ZSTD_|ZDICT_"),
    OutsideLibrary(_COMMON, r"libbrotli(dec|enc|common)\.so\.1$", r"Brotli"),
    OutsideLibrary(_COMMON, r"liblzma\.so\.5$", r"lzma_"),
    OutsideLibrary(_COMMON, r"libbz2\.so\.1$", r"BZ2_"),
    OutsideLibrary(_COMMON, r"libuuid\.so\.1$", r"_*uuid_"),
    OutsideLibrary(_COMMON, r"libcrypt\.so\.1$", r"crypt|encrypt|setkey"),
)


@cache
def outside_library(name: str) -> OutsideLibrary | None:
    """Return what we know of the library that a binary needs under this name."""
    # Only the wheel that bundled a library can supply it under its hashed name.
    if is_hashed(name):
        return None
    file_name = base_name(name)
    return next((known for known in _LIBRARIES if re.match(known.name, file_name, re.I)), None)


_WITHOUT_LIBRARIES = frozenset(
    """
    affine aiohappyeyeballs aiosignal anyio attrs certifi cffi cftime charset-normalizer click click-plugins cligj
    cloudpickle colorama contourpy cycler cython decorator deprecated filelock flatbuffers fonttools frozenlist fsspec
    greenlet h11 httpcore httpx idna imageio importlib-metadata importlib-resources jinja2 joblib kiwisolver
    lazy-loader lxml markupsafe matplotlib ml-dtypes mpmath msgpack multidict narwhals ndindex networkx numexpr numpy
    opt-einsum packaging pandas pillow platformdirs propcache protobuf psutil py-cpuinfo pycparser pyparsing
    python-dateutil pytz pyyaml requests rich scipy setuptools six sympy threadpoolctl tifffile tomli tqdm
    typing-extensions tzdata urllib3 wheel wrapt yarl
    attr dateutil google pil pkg-resources yaml
    """.split()
)


def may_ship_libraries(requirement: str) -> bool:
    """False for common requirements, or their modules, that ship no library for other wheels to link."""
    return canonicalize_name(requirement) not in _WITHOUT_LIBRARIES
