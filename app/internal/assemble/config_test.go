package assemble_test

import (
	"errors"
	"os"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/app/internal/assemble"
)

func TestThePackagedFileShowsTheDefaults(t *testing.T) {
	packaged, err := os.ReadFile("../../../packaging/deb/config.toml")
	if err != nil {
		t.Fatal(err)
	}
	c := assemble.Defaults()
	err = c.Apply("config.toml", regexp.MustCompile(`(?m)^#(\S)`).ReplaceAllString(string(packaged), "$1"))
	diff := cmp.Diff(assemble.Defaults().Settings(), c.Settings(), cmpopts.IgnoreFields(config.Setting{}, "From"))
	if err := errors.Join(err, assemble.Validate(c)); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}
