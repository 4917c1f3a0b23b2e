package atomicfile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/atomicfile"
)

func TestAWriteSetsTheModeAndRemovesOnlyItsOwnStrays(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"state", ".state123", ".state1.swp", ".other123"} {
		if err := os.WriteFile(name, []byte("old"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := atomicfile.WriteDurably("state", []byte("new"), 0o600); err != nil {
		t.Fatal(err)
	}
	content, _ := os.ReadFile("state")
	info, _ := os.Stat("state")
	if string(content) != "new" || info.Mode() != 0o600 {
		t.Errorf("got %q with the mode %s", content, info.Mode())
	}
	if left, _ := filepath.Glob("*"); !slices.Equal(left, []string{".other123", ".state1.swp", "state"}) {
		t.Errorf("the folder holds %v", left)
	}
}

func TestAFailureReadsTheSameEachTime(t *testing.T) {
	name := filepath.Join(t.TempDir(), "missing", "state")
	err := atomicfile.Write(name, nil, 0o644)
	if !errors.Is(err, fs.ErrNotExist) || err.Error() != "write "+name+": no such file or directory" {
		t.Errorf("got %v", err)
	}
}
