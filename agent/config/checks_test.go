package config_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fabricwarden/fabricwarden/agent/config"
	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/setting"
)

type rdmaSettings struct{ Ports []string }

func (s *rdmaSettings) Keys() []setting.Key {
	return []setting.Key{setting.Bind("ports", &s.Ports, setting.ListOf(setting.String))}
}

type unitSettings struct{ Unit string }

func (s *unitSettings) Keys() []setting.Key {
	return []setting.Key{setting.Bind("unit", &s.Unit, setting.Service)}
}

// laterRelease loads files as a release would that has gained a check named rdma, with a latch named PORT_DOWN.
// The site's plugins have a hold of that name.
func laterRelease(t *testing.T, contents ...string) (*config.Config, error) {
	t.Helper()
	var files []string
	for i, content := range contents {
		files = append(files, filepath.Join(t.TempDir(), fmt.Sprint(i, ".toml")))
		if err := os.WriteFile(files[i], []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	c := config.New([]config.BuiltIn{
		{Name: "rdma", Settings: &rdmaSettings{}}, {Name: "fabricmanager", Settings: &unitSettings{"fm.service"}},
	}, nil)
	if err := c.Read(files...); err != nil {
		return c, err
	}
	describe := func(table *config.Check) ([]check.Condition, error) {
		if table.Command[0] == "/broken" {
			return nil, errors.New("it does not start")
		}
		return []check.Condition{{Code: "PORT_DOWN", Rule: check.Now()}}, nil
	}
	return c, c.Validate([]check.Condition{{Code: "PORT_DOWN", Rule: check.Latch()}}, describe)
}

func TestACheckOwnsItsKeys(t *testing.T) {
	c, err := laterRelease(t, "[checks.rdma]\nPorts = [\"mlx5_0/1\"]\n[checks.fabricmanager]\nunit = \"other\"")
	if err != nil {
		t.Fatal(err)
	}
	shown := slices.ContainsFunc(c.Settings(), func(s config.Setting) bool {
		return s.Key == "checks.rdma.ports" && s.Value == `["mlx5_0/1"]`
	})
	if own := fmt.Sprint(c.Checks[0].Own); own != "&{[mlx5_0/1]}" || !shown || c.FabricUnit() != "other.service" {
		t.Errorf("the check has %s, the unit is %s, and the settings are %v", own, c.FabricUnit(), c.Settings())
	}
	for content, want := range map[string]string{
		"checks.rdma.port = []":    "did you mean checks.rdma.ports?",
		"checks.rdma.ports = 2":    "a list in brackets",
		"checks.rdma.command = []": "it is empty",
	} {
		if _, err := laterRelease(t, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestACommandOverridesABuiltInCheck(t *testing.T) {
	const command, keys = "command = [\"/site/rdma\"]\n", "adapters = 8\nports = 2\n"
	for name, files := range map[string][]string{
		"in one file":         {"[checks.rdma]\n" + keys + command},
		"in an earlier file":  {"[checks.rdma]\n" + command, "[checks.rdma]\n" + keys},
		"in a later file":     {"[checks.rdma]\n" + keys, "[checks.rdma]\n" + command},
		"in capitals, inline": {"[checks.rdma]\n" + keys, `CHECKS = {RDMA = {Command = ["/site/rdma"]}}`},
	} {
		c, err := laterRelease(t, files...)
		table := c.Checks[0]
		got := fmt.Sprint(len(c.Checks), table.BuiltIn, table.Command, table.Settings)
		if err != nil || got != "2 false [/site/rdma] map[adapters:8 ports:2]" {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestAnOverrideStillNamesFabricManagersUnit(t *testing.T) {
	c, err := laterRelease(t, `checks.fabricmanager = {command = ["/site/fm"], unit = "other"}`)
	if err != nil || c.FabricUnit() != "other.service" {
		t.Errorf("got %s, %v", c.FabricUnit(), err)
	}
}

func TestASitePluginKeepsACodeThatABuiltInTakes(t *testing.T) {
	const tuning = "conditions.PORT_DOWN.hold = \"5s\"\n"
	for content, loads := range map[string]bool{
		tuning + `checks.ib.command = ["/site/ib"]`: true,
		tuning + `checks.ib.command = ["/broken"]`:  true,
		tuning: false,
		"conditions.PORT_DOWN.count = 2\nchecks.ib.command = [\"/site/ib\"]": false,
	} {
		if _, err := laterRelease(t, content); (err == nil) != loads {
			t.Errorf("%s: got %v", content, err)
		}
	}
}

func TestBuiltInChecksDoNotCountTowardsTheLimitOnTables(t *testing.T) {
	for tables, loads := range map[int]bool{128: true, 130: false} {
		var content strings.Builder
		for i := range tables {
			fmt.Fprintf(&content, "checks.site%d.command = [\"/site\"]\n", i)
		}
		if _, err := laterRelease(t, content.String()); (err == nil) != loads {
			t.Errorf("%d tables: got %v", tables, err)
		}
	}
}
