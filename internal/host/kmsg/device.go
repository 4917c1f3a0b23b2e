package kmsg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/fabricwarden/fabricwarden/internal/host/clock"
)

const (
	// maxRecord is more than the kernel ever returns from one read.
	maxRecord = 8192
	// In a storm the ring is emptied after each readAheadEvery records, into a queue of at most maxAhead bytes.
	readAheadEvery = 16
	maxAhead       = 8 << 20
	// retryOpen is the wait after the file could not be opened or followed.
	retryOpen = 5 * time.Second
)

// Device is the Ring in /dev/kmsg.
type Device struct {
	mu     sync.Mutex
	file   *os.File
	buffer [maxRecord]byte
	// ahead holds the records that have been read and not passed on, with nil where the ring overran.
	ahead [][]byte
	// size is the sum of their lengths.
	size int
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
	if len(d.ahead) > 0 {
		// The file no longer says that these are waiting, so Follow must be told.
		d.interrupt()
	}
	return more, errors.Join(err, readErr)
}

func (d *Device) readBatch(fd int, each func(record []byte), overrun func()) (more bool, err error) {
	for i := range Batch {
		if i%readAheadEvery == 0 || len(d.ahead) == 0 {
			err = d.readAhead(fd)
		}
		if len(d.ahead) == 0 {
			d.ahead = nil // what a storm has made it grow to
			return false, err
		}
		record := d.ahead[0]
		d.ahead[0] = nil
		d.ahead = d.ahead[1:]
		d.size = d.size - len(record)
		if record == nil {
			overrun()
		} else {
			each(record)
		}
	}
	return true, err
}

// readAhead empties the ring into memory, which takes a tenth of the time that parsing does.
func (d *Device) readAhead(fd int) error {
	for d.size < maxAhead {
		n, err := syscall.Read(fd, d.buffer[:])
		switch {
		case errors.Is(err, syscall.EINTR):
		case errors.Is(err, syscall.EPIPE):
			d.ahead = append(d.ahead, nil) // the next read returns the oldest record that is left
		case errors.Is(err, syscall.EAGAIN), err == nil && n == 0:
			return nil
		case err != nil:
			return fmt.Errorf("cannot read the kernel log: %w", err)
		default:
			d.ahead = append(d.ahead, bytes.Clone(d.buffer[:n]))
			d.size = d.size + n
		}
	}
	return nil
}

// Follow waits in Go's poller, and so holds no thread.
func (d *Device) Follow(ctx context.Context, readable func()) {
	defer context.AfterFunc(ctx, d.interrupt)()
	for ctx.Err() == nil {
		if err := d.followUntilInterrupted(ctx, readable); !errors.Is(err, os.ErrDeadlineExceeded) {
			clock.Sleep(ctx, clock.System{}, retryOpen)
		}
	}
}

func (d *Device) followUntilInterrupted(ctx context.Context, readable func()) error {
	conn, err := d.open()
	if err != nil {
		return err
	}
	_ = d.file.SetReadDeadline(time.Time{})
	return conn.Read(func(uintptr) bool {
		readable()
		return ctx.Err() != nil // clearing the deadline may have undone its interrupt
	})
}

func (d *Device) interrupt() {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.file.SetReadDeadline(time.Now()) // it only fails for a file that is not open
}
