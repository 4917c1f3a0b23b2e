package kmsg

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"
)

// A socket of packets stands in for /dev/kmsg, since it too gives one record for each read.
func TestTheRingIsEmptiedBeforeItsRecordsAreParsed(t *testing.T) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = errors.Join(syscall.Close(fds[0]), syscall.Close(fds[1])) }()
	const total, perRecord = 20 * Batch, 3
	written, parsed := 0, 0
	write := func() {
		for end := min(total, written+perRecord); written < end; written++ {
			if _, err := syscall.Write(fds[1], fmt.Append(nil, written)); err != nil {
				t.Fatalf("the ring overran at record %d: %v", written, err)
			}
		}
	}
	write()
	var d Device
	for more := true; more; {
		more, err = d.readBatch(fds[0], func(record []byte) {
			if string(record) != fmt.Sprint(parsed) {
				t.Fatalf("got record %s, want %d", record, parsed)
			}
			parsed++
			write() // the kernel is faster than the parser
		}, func() { t.Error("no record was overwritten") })
		if err != nil {
			t.Fatal(err)
		}
	}
	if parsed != total || d.size != 0 {
		t.Errorf("%d of %d records were parsed, and %d bytes are left", parsed, total, d.size)
	}
}

func TestTheFollowerIsToldOfRecordsThatAPollHasReadAhead(t *testing.T) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	d := &Device{file: os.NewFile(uintptr(fds[0]), "kmsg"), ahead: make([][]byte, Batch+1)}
	defer func() { _ = errors.Join(d.Close(), syscall.Close(fds[1])) }()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	calls := 0
	d.Follow(ctx, func() {
		if calls++; calls == 1 {
			_, _ = d.Drain(nil, func() {}) // as a poll does, it leaves a record behind
		} else {
			stop()
		}
	})
	if !errors.Is(ctx.Err(), context.Canceled) {
		t.Error("the follower slept, though a record was waiting")
	}
}
