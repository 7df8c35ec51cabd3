AC_PREREQ([2.69])
AC_INIT([everbloom],
        m4_esyscmd_s([sed -n 's/^#define EVB_VERSION "\(.*\)"/\1/p' include/everbloom.h]))

dnl configure clears core dumps with "rm -f core", which fails on the folder of that name.
m4_divert_text([INIT_PREPARE], [[
rm () {
  for evb_argument; do
    shift
    test "x$evb_argument" = xcore || set -- "$@" "$evb_argument"
  done
  command rm "$@"
}]])

AC_CONFIG_SRCDIR([include/everbloom.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_AWK
AM_PROG_AR
LT_INIT
AM_CONDITIONAL([SHARED], [test "x$enable_shared" = xyes])

AC_COMPILE_IFELSE(
  [AC_LANG_PROGRAM([[#include "$srcdir/core/compiler.h"]])],
  [], [AC_MSG_ERROR([everbloom needs GCC 16 or clang 22; name one in the environment variable CC])])
AC_COMPILE_IFELSE(
  [AC_LANG_PROGRAM([[_Static_assert(sizeof(void *) == 8 &&
                                    __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "host");]])],
  [], [AC_MSG_ERROR([everbloom needs a 64-bit little-endian host])])

PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8.0])
PKG_CHECK_MODULES([LMDB], [lmdb >= 0.9.22])
PKG_CHECK_EXISTS([lmdb >= 1],
                 [AC_MSG_ERROR([everbloom needs LMDB 0.9: LMDB 1.0 and later have another data format])])
PKG_CHECK_MODULES([JSON], [json-c >= 0.13])
PKG_CHECK_MODULES([PNG], [libpng >= 1.6.0])
PKG_CHECK_MODULES([DECOMPRESS], [libisal >= 2.30.0 libzstd >= 1.4.0 liblzma >= 5.0.0])
dnl libbz2 comes with no file for pkg-config.
AC_CHECK_LIB([bz2], [BZ2_bzDecompress], [DECOMPRESS_LIBS="$DECOMPRESS_LIBS -lbz2"],
             [AC_MSG_ERROR([everbloom needs libbz2 and its header])])
PKG_CHECK_MODULES([CHECK], [check >= 0.11.0], [],
                  [AC_MSG_WARN([check 0.11.0 or later is missing, so "make check" will not build])])

dnl Before 2.34, glibc kept this in a library of its own.
AC_SEARCH_LIBS([timer_create], [rt])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2"
AS_IF([test "x$enable_werror" = xyes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_ARG_ENABLE([assertions], [AS_HELP_STRING([--enable-assertions], [check invariants, for tests])])
AS_IF([test "x$enable_assertions" != xyes], [AC_DEFINE([NDEBUG])])

AC_CONFIG_FILES([Makefile everbloom.pc])
AC_OUTPUT
