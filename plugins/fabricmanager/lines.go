package fabricmanager

import (
	"fmt"
	"slices"

	"github.com/fabricwarden/fabricwarden/check"
	"github.com/fabricwarden/fabricwarden/internal/host/fm"
	"github.com/fabricwarden/fabricwarden/internal/host/platform"
	"github.com/fabricwarden/fabricwarden/plugins/board"
)

// observeLine is what a line of Fabric Manager's means by itself. It is zero for one that is no fault of this check's.
func observeLine(line fm.Message) check.Observation {
	switch line.Kind {
	case fm.Stale:
		return quote(stale, line, "Fabric Manager logged that the GPUs need a reset before NVLink multicast can work")
	case fm.VersionMismatch:
		versions := slices.Concat(platform.Version.FindAllString(line.Text, -1), []string{"?", "?"})
		message := fmt.Sprintf("Fabric Manager %s does not match driver %s", versions[0], versions[1])
		return quote(versionMismatch, line, message)
	case fm.BadConfig:
		return quote(badConfig, line, line.Words())
	case fm.Prerequisite:
		return quote(prerequisiteMissing, line, "Fabric Manager cannot start: "+line.Words())
	case fm.NothingToDo:
		return quote(prerequisiteMissing, line, "Fabric Manager found no switch to manage on a board that has them")
	case fm.ConfigFailed:
		return quote(configFailed, line, "Fabric Manager failed to configure the fabric")
	default:
		return check.Observation{}
	}
}

func quote(c check.Condition, line fm.Message, message string) check.Observation {
	return check.Observation{Code: c.Code, Message: message, Evidence: []string{line.Text}, At: line.At}
}

// FromLog is what the check makes of a saved log.
func FromLog(log board.SavedLog) []check.Observation {
	has := func(kind fm.Kind) bool {
		return slices.ContainsFunc(log.FabricManager, func(m fm.Message) bool { return m.Kind == kind })
	}
	// It is often installed where there are no switches, and then rightly fails at each boot.
	if has(fm.NothingToDo) && !log.HasSwitches {
		return nil
	}
	var found []check.Observation
	for _, line := range log.FabricManager {
		if o := observeLine(line); o.Code != "" {
			found = append(found, o)
		}
	}
	if log.Failed.Text != "" && !has(fm.ConfigFailed) {
		found = append(found, quote(notRunning, log.Failed, "Fabric Manager's unit has failed"))
	}
	for i := range found {
		found[i].Entity = defaultUnit
	}
	return found
}
