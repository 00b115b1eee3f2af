/* The sections of a shared object that nobody has vouched for. Every read is bounds-checked. */
#ifndef P3L_IMAGE_ELF_FILE_H
#define P3L_IMAGE_ELF_FILE_H

#include "base/base.h"

#include <link.h>

typedef ElfW(Shdr) elf_section;

typedef struct elf_file {
    const char *bytes; /* NULL to read from `fd` instead */
    int fd;
    size_t len;
    ElfW(Ehdr) header; /* set by elf_check */
} elf_file;

/* NULL for a shared object of this architecture; otherwise why it is none, as "it is ...". */
const char *elf_check(elf_file *self);
bool elf_read(const elf_file *self, uint64_t offset, void *out, size_t len);
/* These find only sections whose contents lie within the file. */
bool elf_section_at(const elf_file *self, size_t index, elf_section *section);
bool elf_section_named(const elf_file *self, const char *name, elf_section *section);
/* A string of a string table, or NULL. Only for a file in memory. */
const char *elf_string(const elf_file *self, const elf_section *table, uint64_t offset);

#endif
