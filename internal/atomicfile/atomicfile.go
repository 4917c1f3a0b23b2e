// Package atomicfile replaces a file so that a reader sees either the old content or the new, and never a part.
//
// The replacing is renameio's. This package adds what a daemon needs that may be killed at any moment. Each write
// removes the temporary files that a killed writer left, so a file must have only one writer at a time. An error never
// holds the random name of a temporary file, which would make each repeat of a failure look like a new one.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// Write replaces a file in a folder that exists. The umask applies to mode. renameio always syncs the new file,
// which costs nothing under /run.
func Write(name string, content []byte, mode fs.FileMode) error {
	RemoveStrays(filepath.Dir(name), "."+filepath.Base(name))
	return WriteError(name, replace(name, content, mode))
}

// replace does not use renameio.WriteFile, which would keep the mode of the old file even if that is too open.
func replace(name string, content []byte, mode fs.FileMode) error {
	file, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if _, err := file.Write(content); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

// WriteDurably is for a file that must outlast a power cut. It makes the folder if that is missing, and syncs the
// folder afterwards, because the rename is not on the disk until then.
func WriteDurably(name string, content []byte, mode fs.FileMode) error {
	dir := filepath.Dir(name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := Write(name, content, mode); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// RemoveStrays removes the files of a folder whose name is prefix and then a number. Both renameio and os.CreateTemp
// name their temporary files in that way.
func RemoveStrays(dir, prefix string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		suffix, hasPrefix := strings.CutPrefix(entry.Name(), prefix)
		isNumber := suffix != "" && strings.Trim(suffix, "0123456789") == ""
		if hasPrefix && isNumber {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// WriteError restates an error about a temporary file as one about the file that it was to replace. It returns nil
// if err is nil.
func WriteError(name string, err error) error {
	if err == nil {
		return nil
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &fs.PathError{Op: "write", Path: name, Err: err}
}
