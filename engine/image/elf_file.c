#include "image/elf_file.h"

#include <unistd.h>

/* The linker's name for the header of the file that this code is in. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

static bool holds(const elf_file *self, uint64_t offset, uint64_t len)
{
    return offset <= self->len && len <= self->len - offset;
}

bool elf_read(const elf_file *self, uint64_t offset, void *out, size_t len)
{
    if (!holds(self, offset, len))
        return false;
    if (!self->bytes)
        return pread(self->fd, out, len, (off_t)offset) == (ssize_t)len;
    memcpy(out, self->bytes + offset, len);
    return true;
}

/* Mapping a segment that passes the end of the file would end in SIGBUS. */
static bool segments_are_whole(const elf_file *self)
{
    const ElfW(Ehdr) *header = &self->header;
    ElfW(Phdr) segment;
    if (header->e_phentsize != sizeof segment || header->e_phoff > self->len)
        return false;
    for (size_t i = 0; i < header->e_phnum; i++)
        if (!elf_read(self, header->e_phoff + i * sizeof segment, &segment, sizeof segment) ||
            (segment.p_type == PT_LOAD && !holds(self, segment.p_offset, segment.p_filesz)))
            return false;
    return true;
}

const char *elf_check(elf_file *self)
{
    static const char damaged[] = "it is truncated or damaged";
    ElfW(Ehdr) *header = &self->header;
    if (self->len == 0)
        return "it is empty";
    if (!elf_read(self, 0, header, SELFMAG) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return "it is not an ELF shared object (.so), nor named as C or C++ source (.c, .cc, .cpp)";
    if (!elf_read(self, 0, header, sizeof *header))
        return damaged;
    if (header->e_ident[EI_CLASS] != own_header.e_ident[EI_CLASS] ||
        header->e_ident[EI_DATA] != own_header.e_ident[EI_DATA] ||
        header->e_machine != own_header.e_machine)
        return "it was built for another architecture";
    if (header->e_type != ET_DYN)
        return "it is not a shared object; build it with -shared -fPIC";
    if (header->e_shnum == 0)
        return "its section headers have been stripped";
    if (header->e_shentsize != sizeof(elf_section) || header->e_shstrndx >= header->e_shnum ||
        !holds(self, header->e_shoff, header->e_shnum * sizeof(elf_section)) ||
        !segments_are_whole(self))
        return damaged;
    return NULL;
}

bool elf_section_at(const elf_file *self, size_t index, elf_section *section)
{
    return index < self->header.e_shnum &&
           elf_read(self, self->header.e_shoff + index * sizeof *section, section,
                    sizeof *section) &&
           section->sh_type != SHT_NOBITS && holds(self, section->sh_offset, section->sh_size);
}

bool elf_section_named(const elf_file *self, const char *name, elf_section *section)
{
    elf_section names;
    char candidate[32];
    size_t size = strlen(name) + 1;
    if (size > sizeof candidate || !elf_section_at(self, self->header.e_shstrndx, &names))
        return false;
    for (size_t i = 0; i < self->header.e_shnum; i++)
        if (elf_section_at(self, i, section) && section->sh_name + size <= names.sh_size &&
            elf_read(self, names.sh_offset + section->sh_name, candidate, size) &&
            memcmp(candidate, name, size) == 0)
            return true;
    return false;
}

const char *elf_string(const elf_file *self, const elf_section *table, uint64_t offset)
{
    if (offset >= table->sh_size)
        return NULL;
    const char *start = self->bytes + table->sh_offset + offset;
    return memchr(start, '\0', table->sh_size - offset) ? start : NULL;
}
