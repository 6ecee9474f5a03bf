"""Sources that choose a header by a macro, for both include inliners.

Each defines VALUE. The numbers are what the C preprocessor's rules give, and None is an error.
"""

FILES = {
    "a.h": "#define VALUE 1\n",
    "b.h": "#define VALUE 2\n",
    "once.h": "#pragma once\n#define VALUE 3\n",
    "choose.h": '#ifdef B\n#define H "b.h"\n#else\n#define H "a.h"\n#endif\n',
    "default.h": '#ifndef GIVEN\n#define GIVEN "a.h"\n#endif\n#include GIVEN\n',
}
DEFINES = {"GIVEN": '"b.h"'}

_A, _B, _H = '#define H "a.h"\n', '#define H "b.h"\n', "#include H\n"
_NO = '#define H "no.h"\n'
CASES = [
    (f"#if 1\n{_A}#else\n{_B}#endif\n{_H}", 1),
    (f"#if 0\n{_A}#else\n{_B}#endif\n{_H}", 2),
    (f"{_A}{_H}#undef H\n{_B}", 1),
    (f"{_A}#undef H\n{_B}{_H}", 2),
    (f"{_A}/*\n{_B}*/\n{_H}", 1),
    (f'{_A}#undef H\n/* */ # define /**/ H \\\n "b.h" // last\n#include H // b\n', 2),
    (f'{_A}#pragma push_macro("H")\n#undef H\n{_B}#pragma pop_macro("H")\n{_H}', 1),
    (f'#define B\n#include "choose.h"\n{_H}', 2),
    ('#define ALIAS H\n#include "choose.h"\n#include ALIAS\n', 1),
    ('#include "default.h"\n', 2),
    ('#undef GIVEN\n#include "default.h"\n', 1),
    (f'#if 0\n#define H "once.h"\n#else\n#define H <metal_math>\n#endif\n{_H}#include "once.h"', 3),
    (f'{_A}#if __has_include(H)\n{_H}#else\n#include "b.h"\n#endif\n', 1),
    (
        f'#if 0\n{_A}#else\n{_NO}#endif\n#if !__has_include(H)\n#include "b.h"\n#endif',
        2,
    ),
    (f"#if 0\n{_A}#endif\n{_H}", None),
    (f"#if 0\n{_A}#else\n{_NO}#endif\n{_H}", None),
    (f"{_A}#undef H\n#define TEXT(x) #x\n#define H TEXT(no.h)\n{_H}", None),
]

# Its error is in line 7.
MISTAKE = f"#if 0\n{_A}#else\n{_B}#endif\n{_H}constant int y = no;\n"
