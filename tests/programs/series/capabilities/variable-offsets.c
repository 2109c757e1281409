// Right verdict: negative_constant loads from 7.1. partly_written needs variable-stores-end-spills.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
char LICENSE[] SEC("license") = "GPL";

// The variable part is 48 at least, which makes up for the constants.
SEC("xdp") __attribute__((naked)) int negative_constant(void)
{
	asm volatile("r9 = *(u32 *)(r1 + 0); r8 = *(u32 *)(r1 + 4); call 7; r0 &= 63; r0 += 48;"
		     "r9 += r0; r1 = r9; r1 += -47; if r1 > r8 goto +1; r1 = *(u8 *)(r9 - 48);"
		     "r0 = 0; exit;");
}

// The two paths together reach all of the spilled word, and the first alone does not.
SEC("xdp") __attribute__((naked)) int partly_written(void)
{
	asm volatile("call 7; r1 = 5; *(u64 *)(r10 - 8) = r1; if r0 < 7 goto +1; r0 = 7;"
		     "r2 = r10; r2 += -8; r2 += r0; *(u8 *)(r2 + 0) = r1; r0 = *(u8 *)(r10 - 1);"
		     "r0 = 0; exit;");
}

// The path that spoils the word is pruned by the first, which left nothing in particular there.
SEC("xdp") __attribute__((naked)) int partly_written_and_pruned(void)
{
	asm volatile("call 7; r6 = r0; call 7; r7 = r0; r7 &= 3; r1 = 5; if r6 == 0 goto 1f;"
		     "*(u8 *)(r10 - 1) = r1; *(u8 *)(r10 - 5) = r1; goto 2f;"
		     "1: *(u64 *)(r10 - 8) = r1; r7 += r10; *(u8 *)(r7 - 8) = r1;"
		     "2: r0 = *(u8 *)(r10 - 1); r0 = 0; exit;");
}
