#!/usr/bin/env bash
# Runs a program on an emulated Ice Lake, which has AVX-512 and VNNI. qemu has neither, so this boots
# Linux in Bochs, with the program and its libraries as the whole file system.
# Usage: run_with_avx512.sh KERNEL PROGRAM [ARGUMENT...]
set -euo pipefail
kernel=$(realpath "$1") program=$(realpath "$2")
shift 2
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

mkdir -p root/{proc,tmp} disc/isolinux
cp "$(command -v busybox)" root/
strip -o root/program "$program"
ldd "$program" | grep -o '/[^ ]*' | xargs cp --dereference --parents --target-directory root
cat >root/init <<INIT
#!/busybox sh
/busybox mount -t proc proc /proc
/program ${*@Q}
echo "exit status \$?"
/busybox sleep 1
/busybox poweroff -f
INIT
chmod +x root/init
(cd root && find . | cpio --create --format newc --quiet) | gzip -1 >disc/initrd
cp "$kernel" disc/vmlinuz
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc/isolinux/
cat >disc/isolinux/isolinux.cfg <<BOOT
default linux
label linux
  kernel /vmlinuz
  append initrd=/initrd console=ttyS0,115200 quiet mitigations=off nokaslr nopku noxsaves clearcpuid=xsaves,xsavec,pku,fsrm cryptomgr.notests nosoftlockup
BOOT
genisoimage -quiet -o disc.iso -b isolinux/isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table -R disc

# Nothing reads the screen, so it would fill and block. Hence no status line, and a terminal whose
# cursor cannot be hidden and shown.
cat >bochsrc <<MACHINE
megs: 1024
cpu: model=corei7_icelake_u, ips=400000000, ignore_bad_msrs=1
romimage: file=/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file=/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.log
display_library: term, options=hideIPS
sound: driver=dummy
clock: sync=none
log: /dev/null
MACHINE
echo continue >commands
TERM=vt100 script --quiet --command "bochs-bin -q -f bochsrc -rc commands" /dev/null >/dev/null </dev/null
tr -d '\r' <serial.log
grep -q '^exit status 0' serial.log
