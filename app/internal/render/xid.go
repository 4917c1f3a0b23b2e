package render

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/xid"
)

// response says what the agent does about an Xid.
func response(row xid.Row) string {
	switch code := row.Code(""); {
	case row.Rule != "":
		return row.Rule
	case code == "":
		return "It raises nothing, and is listed by `fabricwarden events`."
	default:
		return fmt.Sprintf("It raises %s.", code)
	}
}

// ExplainXid writes one row of the table. Next is the next step of the code that it raises, if any.
func (s Screen) ExplainXid(number int, row xid.Row, next string) {
	s.Line(s.Paint(Bold, fmt.Sprint("Xid ", number)), fmt.Sprintf(" (%s)", row.Class))
	s.Field("meaning", row.Meaning)
	s.Field("agent", response(row))
	if row.Override != "" {
		s.Field("site", fmt.Sprintf("[xids] sets it to %q.", row.Override))
	}
	if next != "" {
		s.Field("next", next)
	}
}

// XidsPage is the body of docs/xids.md.
func XidsPage() string {
	var b strings.Builder
	for i, row := range xid.Catalogue {
		if i == 0 || xid.Catalogue[i-1].Class != row.Class {
			heading := strings.ToUpper(string(row.Class[:1])) + string(row.Class[1:])
			fmt.Fprintf(&b, "\n## %s\n\n| Xid | means | raises |\n|---|---|---|\n", heading)
		}
		raises := string(row.Code(""))
		switch {
		case row.Rule != "":
			raises = row.Rule
		case raises == "":
			raises = "nothing"
		}
		fmt.Fprintf(&b, "| %s | %s | %s |\n", ranges(row.Numbers), row.Meaning, raises)
	}
	return b.String()
}

// ranges writes sorted numbers as "8, 39-41".
func ranges(numbers []int) string {
	var parts []string
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		part := strconv.Itoa(numbers[first])
		if last > first {
			part += "-" + strconv.Itoa(numbers[last])
		}
		parts = append(parts, part)
		first = last + 1
	}
	return strings.Join(parts, ", ")
}
