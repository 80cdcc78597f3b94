/* RAM_START comes from the command line. device/emulator.py knows the offset of flash too. */
ENTRY(_start)
machine_psram = RAM_START + 0x1000000;
machine_flash = RAM_START + 0x2000000;
machine_words_only = RAM_START + 0x4000000;
machine_end = RAM_START + 0x4800000;

SECTIONS {
    /* What a real chip would not run stays apart, out of the traces. */
    .machine RAM_START : { *(.start) *machine*.o(.literal .text .literal.* .text.*) }
    .text : ALIGN(16) { *(.literal .text .literal.* .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }

    /* QEMU is slow to write to a page that holds code. */
    .data : ALIGN(4096) { *(.data .data.* .sdata .sdata.*) }
    .bss : ALIGN(16) { *(.bss .bss.* .sbss .sbss.* COMMON) . = ALIGN(16) + 0x10000; stack_top = .; }
    ASSERT(stack_top <= machine_psram, "the program is too large")
}
