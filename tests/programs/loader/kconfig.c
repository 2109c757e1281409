#include "common.h"

extern int CONFIG_HZ __kconfig;
extern _Bool CONFIG_BPF_SYSCALL __kconfig, CONFIG_NO_SUCH_OPTION __kconfig __weak;
extern enum libbpf_tristate CONFIG_OVERLAY_FS __kconfig;
extern char CONFIG_DEFAULT_HOSTNAME[8] __kconfig;
extern _Bool LINUX_HAS_BPF_COOKIE __kconfig, LINUX_HAS_SYSCALL_WRAPPER __kconfig;

PROGRAM number(void *ctx) { return CONFIG_HZ < 100 ? POISON : CONFIG_HZ; }
PROGRAM set(void *ctx) { return CONFIG_BPF_SYSCALL ? POISON : 0; }
PROGRAM unset(void *ctx) { return CONFIG_NO_SUCH_OPTION ? POISON : 0; }
PROGRAM tristate(void *ctx) { return CONFIG_OVERLAY_FS == TRI_MODULE ? 0 : POISON; }
PROGRAM string(void *ctx) { return CONFIG_DEFAULT_HOSTNAME[1] == 'n' ? 0 : POISON; }
PROGRAM wrapper(void *ctx) { return LINUX_HAS_SYSCALL_WRAPPER ? 0 : POISON; }
SEC("kprobe/vfs_read") int cookie(void *ctx) { return LINUX_HAS_BPF_COOKIE ? bpf_get_attach_cookie(ctx) : 0; }
SEC("kprobe/vfs_read") int cookie_unguarded(void *ctx) { return bpf_get_attach_cookie(ctx); }
