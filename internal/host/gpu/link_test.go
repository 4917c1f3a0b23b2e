package gpu_test

import (
	"encoding/json"
	"math"
	"reflect"
	"testing"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

func TestALinkSurvivesTheSnapshotFile(t *testing.T) {
	links := []gpu.Link{
		{Index: 7, Up: true, Version: 6, Peer: "0000:1b:00.0", Errors: map[gpu.Counter]uint64{gpu.Replays: 0, gpu.EffectiveErrors: math.MaxUint64}},
		{Index: 35, Errors: map[gpu.Counter]uint64{}},
	}
	encoded, _ := json.Marshal(links)
	var decoded []gpu.Link
	if err := json.Unmarshal(encoded, &decoded); err != nil || !reflect.DeepEqual(decoded, links) {
		t.Errorf("%s gave %+v, %v", encoded, decoded, err)
	}
	for _, damaged := range []string{"", "7 up v6", "x up v6 -", "7 up v6 - 161", "7 up v6 - 161=-1"} {
		if new(gpu.Link).UnmarshalText([]byte(damaged)) == nil {
			t.Errorf("%q was taken for a link", damaged)
		}
	}
}

func FuzzLink(f *testing.F) {
	f.Add("7 up v6 - 161=0 163=12")
	f.Fuzz(func(t *testing.T, text string) {
		var link, again gpu.Link
		if link.UnmarshalText([]byte(text)) != nil {
			return
		}
		written, _ := link.MarshalText()
		if err := again.UnmarshalText(written); err != nil || again.Index != link.Index || again.Up != link.Up {
			t.Errorf("%q was written as %q: %v", text, written, err)
		}
	})
}
