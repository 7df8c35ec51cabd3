/* Refuses a compiler that is too old. configure and the Python package both include this. */
#pragma once

#if __GNUC__ < 16 && __clang_major__ < 22
#error "everbloom needs GCC 16 or clang 22; name one in the environment variable CC"
#endif
