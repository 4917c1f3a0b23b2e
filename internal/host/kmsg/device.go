package kmsg

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

// maxRecord is more than the kernel ever returns from one read.
const maxRecord = 8192

// Device is the Ring in /dev/kmsg.
type Device struct {
	mu     sync.Mutex
	file   *os.File
	buffer [maxRecord]byte
}

func (d *Device) open() (syscall.RawConn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.file == nil {
		file, err := os.OpenFile("/dev/kmsg", os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil, fmt.Errorf("cannot read the kernel log: %w", err)
		}
		d.file = file
	}
	return d.file.SyscallConn()
}

// Close is for a Device that nothing follows.
func (d *Device) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.file.Close()
}

// Drain is for one goroutine at a time.
func (d *Device) Drain(each func(record []byte), overrun func()) (more bool, err error) {
	conn, err := d.open()
	if err != nil {
		return false, err
	}
	var readErr error
	err = conn.Control(func(fd uintptr) { more, readErr = d.readBatch(int(fd), each, overrun) })
	return more, errors.Join(err, readErr)
}

func (d *Device) readBatch(fd int, each func(record []byte), overrun func()) (more bool, err error) {
	for range Batch {
		n, err := syscall.Read(fd, d.buffer[:])
		switch {
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.EPIPE):
			overrun() // the next read returns the oldest record that is left
		case errors.Is(err, syscall.EAGAIN), err == nil && n == 0:
			return false, nil
		case err != nil:
			return false, fmt.Errorf("cannot read the kernel log: %w", err)
		default:
			each(d.buffer[:n])
		}
	}
	return true, nil
}

// Follow waits in Go's poller, and so holds no thread.
func (d *Device) Follow(ctx context.Context, readable func()) {
	conn, err := d.open()
	if err != nil {
		return
	}
	_ = d.file.SetReadDeadline(time.Time{}) // an earlier Follow ended by setting one
	defer context.AfterFunc(ctx, func() { _ = d.file.SetReadDeadline(time.Now()) })()
	_ = conn.Read(func(uintptr) bool {
		readable()
		return false
	})
}
