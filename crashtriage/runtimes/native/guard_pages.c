/* A malloc for LD_PRELOAD that makes a program fault at the instruction which misuses the heap.
 *
 * Each guarded block has pages of its own, between gaps that cannot be touched, and no address is used twice. So an
 * overrun and a use after free both fault at once. The table of blocks is mirrored to a file, where guard_pages.py
 * looks up the faulting address afterwards. No signal handler is needed, so the program's own do no harm.
 *
 * The kernel limits a process's mappings, and importing torch alone makes far more blocks than that. Small blocks
 * are therefore left to glibc while libraries load, and any block is once the limit is near.
 *
 * CRASHTRIAGE_GUARD          the folder for the table
 * CRASHTRIAGE_GUARD_PROGRAM  only processes of this executable are guarded
 * CRASHTRIAGE_GUARD_MODE     words: "before" puts blocks at the start of their pages, "reads" forgives reads of
 *                            the gap, and "paused" leaves small blocks alone until the program ends the pause
 * CRASHTRIAGE_GUARD_TIGHT    blocks of this size touch the gap, even if that misaligns them
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void __libc_free(void *);

enum state { LIVE = 1, FREED, FREED_TWICE, PADDING_OVERWRITTEN };

struct block {
    uint64_t start, size, state;
};

#define SMALL 1024                  /* bytes */
#define MOST_BLOCKS (2u << 20)      /* over the process's life; each costs some microseconds */
#define SMALLEST_GAP (64u << 10)
#define LARGEST_ARENA (1ull << 42)  /* address space only */
#define USUAL_ALIGNMENT 16
#define PADDING 0xfb                /* fills the bytes between a block's end and the gap */
#define RESERVED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define TABLE_BYTES (MOST_BLOCKS * sizeof(struct block))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *blocks, *mirror; /* in the order of their addresses */
static size_t count, live, most_live, page, tight_size;
static uintptr_t arena, arena_end, next_free;
static int is_on, is_before, forgives_reads, pauses;
static char folder[PATH_MAX];

static uintptr_t round_up(uintptr_t number, size_t step) { return (number + step - 1) / step * step; }
static uintptr_t first_page(const struct block *block) { return block->start / page * page; }
static uintptr_t gap_after(const struct block *block) { return round_up(block->start + block->size, page); }
static size_t gap_for(size_t size) { return round_up(size > SMALLEST_GAP ? size : SMALLEST_GAP, page); }
static int is_guarded(void *pointer) { return (uintptr_t)pointer >= arena && (uintptr_t)pointer < arena_end; }

/* Pauses nest. Python's import machinery calls this with 1 and -1. */
void crashtriage_guard_pause(int change) { __atomic_add_fetch(&pauses, change, __ATOMIC_RELAXED); }

/* Small blocks get only a share, so that the large ones, which hold tensors, are guarded to the end. */
static int has_room(size_t size) {
    if (size >= SMALL) return live < most_live && count < MOST_BLOCKS;
    return pauses <= 0 && live < most_live / 4 * 3 && count < MOST_BLOCKS / 2;
}

static void *place(size_t size, size_t alignment) {
    size_t gap = gap_for(size);
    uintptr_t pages = round_up(next_free + gap, alignment > page ? alignment : page);
    uintptr_t end = pages + round_up(size, page);
    if (!has_room(size) || end + gap > arena_end) return NULL;
    if (forgives_reads) mprotect((void *)(pages - gap), end - pages + 2 * gap, PROT_READ);
    if (mprotect((void *)pages, end - pages, PROT_READ | PROT_WRITE)) return NULL;
    if (size == tight_size) alignment = 1;
    uintptr_t start = is_before ? pages : (end - size) / alignment * alignment;
    memset((void *)(start + size), PADDING, end - start - size);
    mirror[count] = blocks[count] = (struct block){start, size, LIVE};
    count++, live++;
    next_free = end + gap;
    return (void *)start;
}

/* NULL if the block is left to glibc. Otherwise it is filled with zeros. */
static void *allocate(size_t size, size_t alignment) {
    if (!is_on || size == 0 || size > (arena_end - arena) / 4 || !has_room(size)) return NULL;
    int saved = errno;
    pthread_mutex_lock(&lock);
    void *start = place(size, alignment > USUAL_ALIGNMENT ? alignment : USUAL_ALIGNMENT);
    pthread_mutex_unlock(&lock);
    errno = saved;
    return start;
}

static void set_state(struct block *block, enum state state) { mirror[block - blocks].state = block->state = state; }

static void fault_at(uintptr_t address) {
    pthread_mutex_unlock(&lock);
    *(volatile char *)address = 0;
    abort();
}

/* Returns with the lock held. */
static struct block *lock_live_block(void *pointer) {
    pthread_mutex_lock(&lock);
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (blocks[middle].start < (uintptr_t)pointer) low = middle + 1;
        else high = middle;
    }
    struct block *block = &blocks[low];
    if (low == count || block->start != (uintptr_t)pointer) {
        pthread_mutex_unlock(&lock);
        abort(); /* it points into a block, and not to its start */
    }
    if (block->state != LIVE) {
        set_state(block, FREED_TWICE);
        fault_at(block->start);
    }
    return block;
}

void free(void *pointer) {
    if (!is_guarded(pointer)) {
        __libc_free(pointer);
        return;
    }
    int saved = errno;
    struct block *block = lock_live_block(pointer);
    for (uintptr_t at = block->start + block->size; at < gap_after(block); at++) {
        if (*(unsigned char *)at == PADDING) continue;
        set_state(block, PADDING_OVERWRITTEN);
        fault_at(gap_after(block));
    }
    /* A new mapping gives the memory back, and merges with the gaps on both sides. */
    size_t gap = forgives_reads ? gap_for(block->size) : 0;
    uintptr_t from = first_page(block) - gap;
    mmap((void *)from, gap_after(block) + gap - from, PROT_NONE, RESERVED | MAP_FIXED, -1, 0);
    set_state(block, FREED);
    live--;
    pthread_mutex_unlock(&lock);
    errno = saved;
}

size_t malloc_usable_size(void *pointer) {
    static size_t (*libc_usable_size)(void *);
    if (is_guarded(pointer)) {
        size_t size = lock_live_block(pointer)->size;
        pthread_mutex_unlock(&lock);
        return size;
    }
    /* Asked of libc by name, as another allocator may be preloaded after this one. */
    if (!libc_usable_size) libc_usable_size = dlsym(dlopen("libc.so.6", RTLD_LAZY), "malloc_usable_size");
    return libc_usable_size(pointer);
}

void *malloc(size_t size) {
    void *start = allocate(size, 0);
    return start ? start : __libc_malloc(size);
}

void *calloc(size_t items, size_t item_size) {
    size_t size;
    void *start = __builtin_mul_overflow(items, item_size, &size) ? NULL : allocate(size, 0);
    return start ? start : __libc_calloc(items, item_size);
}

/* A guarded block always moves, so a pointer that was kept across the call faults. */
void *realloc(void *pointer, size_t size) {
    if (!pointer) return malloc(size);
    if (!is_guarded(pointer) && (!is_on || !has_room(size))) return __libc_realloc(pointer, size);
    size_t old_size = malloc_usable_size(pointer);
    void *moved = size ? malloc(size) : NULL;
    if (moved) memcpy(moved, pointer, old_size < size ? old_size : size);
    if (moved || !size) free(pointer);
    return moved;
}

void *memalign(size_t alignment, size_t size) {
    int is_power_of_two = (alignment & (alignment - 1)) == 0;
    void *start = is_power_of_two ? allocate(size, alignment) : NULL;
    return start ? start : __libc_memalign(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || (alignment & (alignment - 1))) return EINVAL;
    void *start = memalign(alignment, size);
    if (!start) return ENOMEM;
    *result = start;
    return 0;
}

static int open_mirror(void) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/blocks.%d", folder, getpid());
    int file = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    void *shared = MAP_FAILED;
    if (file >= 0 && ftruncate(file, TABLE_BYTES) == 0)
        shared = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0) close(file);
    if (mirror && mirror != blocks) munmap(mirror, TABLE_BYTES);
    mirror = shared == MAP_FAILED ? blocks : memcpy(shared, blocks, count * sizeof *blocks);
    return shared != MAP_FAILED;
}

static void before_fork(void) { pthread_mutex_lock(&lock); }
static void in_parent(void) { pthread_mutex_unlock(&lock); }

static void in_child(void) {
    open_mirror();
    pthread_mutex_unlock(&lock);
}

static int is_the_wanted_program(void) {
    char own[PATH_MAX], wanted[PATH_MAX];
    const char *program = getenv("CRASHTRIAGE_GUARD_PROGRAM");
    if (!program || !realpath(program, wanted) || !realpath("/proc/self/exe", own)) return 1;
    return strcmp(own, wanted) == 0;
}

static size_t most_mappings(void) {
    size_t most = 65530;
    FILE *file = fopen("/proc/sys/vm/max_map_count", "re");
    if (file && fscanf(file, "%zu", &most) != 1) most = 65530;
    if (file) fclose(file);
    return most < 250000 ? most : 250000; /* each block also takes a page of memory */
}

static int reserve_arena(void) {
    for (size_t size = LARGEST_ARENA; size >= 1u << 30; size /= 2) {
        void *start = mmap(NULL, size, PROT_NONE, RESERVED, -1, 0);
        if (start == MAP_FAILED) continue; /* a smaller address space, or `ulimit -v` */
        next_free = arena = (uintptr_t)start;
        arena_end = arena + size;
        return 1;
    }
    return 0;
}

/* A preloaded library is set up after those that the program links, so their own blocks stay glibc's. */
__attribute__((constructor)) static void start_guarding(void) {
    const char *place = getenv("CRASHTRIAGE_GUARD"), *mode = getenv("CRASHTRIAGE_GUARD_MODE");
    const char *tight = getenv("CRASHTRIAGE_GUARD_TIGHT");
    if (!place || !mode || !is_the_wanted_program()) return;
    snprintf(folder, sizeof folder, "%s", place);
    page = sysconf(_SC_PAGESIZE);
    is_before = strstr(mode, "before") != NULL;
    forgives_reads = strstr(mode, "reads") != NULL;
    pauses = strstr(mode, "paused") != NULL;
    tight_size = tight ? strtoull(tight, NULL, 10) : 0;
    /* A fifth of the mappings stays the program's. A block takes two, or four if its gaps are readable. */
    most_live = most_mappings() / 5 * 4 / (forgives_reads ? 4 : 2);
    blocks = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, RESERVED, -1, 0);
    if (blocks == MAP_FAILED || !reserve_arena() || !open_mirror()) return;
    pthread_atfork(before_fork, in_parent, in_child);
    is_on = 1;
}
