#include "tools/input/note.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void note_add(struct note *note, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note->size +=
        vsnprintf(note->text + note->size, sizeof note->text - note->size, format, arguments);
    va_end(arguments);
    if (note->size >= sizeof note->text) {
        note->size = sizeof note->text - 1;
        memset(note->text + note->size - 3, '.', 3);
    }
}
