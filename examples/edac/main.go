// Command edac is a plugin for fabricwarden: it reports errors of the host's own memory.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/fabricwarden/fabricwarden/check"
)

var uncorrected = check.Condition{
	Code:     "HOST_MEMORY_ERROR",
	Severity: check.Fatal,
	Rule:     check.Now(),
	Meaning:  "The host's memory has had errors that could not be corrected.",
	Evidence: "A memory controller's ue_count, which counts from the boot, is past the limit.",
	NextStep: "Find the DIMM with `ras-mc-ctl --error-count`, and have it replaced.",
}

// controllers is also the plugin's settings: the keys of its table in the configuration.
type controllers struct {
	Limit int    `json:"limit"`
	Sysfs string `json:"sysfs"`
}

func (controllers) Conditions() []check.Condition { return []check.Condition{uncorrected} }

func (c controllers) Observe(context.Context, check.Request) (check.Report, error) {
	files, _ := filepath.Glob(filepath.Join(c.Sysfs, "mc*/ue_count"))
	report := check.Report{NotApplicable: len(files) == 0}
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			return check.Report{}, err // the check reads unknown, never healthy
		}
		count, err := strconv.Atoi(strings.TrimSpace(string(content)))
		if err != nil {
			return check.Report{}, err
		}
		if name := filepath.Base(filepath.Dir(file)); count > c.Limit {
			report.Observations = append(report.Observations, check.Observation{
				Code:    uncorrected.Code,
				Entity:  check.Entity(name),
				Kind:    check.EntityDevice,
				Message: fmt.Sprintf("%s has had %d uncorrected errors", name, count),
			})
		}
	}
	return report, nil
}

func main() {
	c := controllers{Sysfs: "/sys/devices/system/edac/mc"}
	if err := check.ReadSettings(&c); err != nil {
		log.Fatal(err)
	}
	check.Serve(c)
}
