/* Reports each file that is deleted. Written against Linux 6.1, for x86-64. */
#define SEC(name) __attribute__((section(name), used))
#define READ(to, from) read_kernel(&(to), sizeof(to), &(from))

static long (*read_kernel)(void *, unsigned, const void *) = (void *)113;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct pt_regs { unsigned long dx; };
struct timespec64 { long long tv_sec; };
struct inode { unsigned long i_ino; struct timespec64 i_ctime; };
struct dentry { struct inode *d_inode; };
#pragma clang attribute pop

struct { unsigned long number; long long changed; } last;

SEC("kprobe/vfs_unlink")
int on_unlink(struct pt_regs *regs)
{
	struct dentry *dentry = (void *)regs->dx; /* the third argument */
	struct inode *inode;

	READ(inode, dentry->d_inode);
	READ(last.number, inode->i_ino);
	READ(last.changed, inode->i_ctime.tv_sec);
	return 0;
}

char LICENSE[] SEC("license") = "GPL";
