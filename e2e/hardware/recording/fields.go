package recording

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/fabricwarden/fabricwarden/internal/host/gpu"
)

// Field names a value of the snapshot by its JSON keys, such as gpus.links.up. A list stands for its length.
type Field string

// counterField names one error counter, so that a counter which is added later counts as a new field.
func counterField(c gpu.Counter) Field { return Field(fmt.Sprint("gpus.links.errors.", int(c))) }

// linkSlots only tells the next read where to stop. No check uses it, and nvidia-smi prints nothing like it.
const linkSlots Field = "gpus.link_slots"

// Fields lists every field of today's snapshot that says something about a GPU.
func Fields() []Field {
	var fields []Field
	example := gpu.Reading{GPUs: []gpu.GPU{{Links: []gpu.Link{{}}}}}
	walk(&example, func(v value) { fields = append(fields, v.field) })
	return slices.DeleteFunc(fields, func(f Field) bool { return f == linkSlots })
}

// value is one field in one place, such as gpus[1].links[3].up.
type value struct {
	field Field
	place string
	reflect.Value
	// counter is the key to look up if the value is a link's map of counters.
	counter gpu.Counter
}

func (v value) String() string {
	switch {
	case v.counter != 0:
		count, read := v.Interface().(map[gpu.Counter]uint64)[v.counter]
		if !read {
			return none
		}
		return fmt.Sprint(count)
	case v.Kind() == reflect.Pointer && v.IsNil():
		return none
	case isList(v.Value):
		return fmt.Sprint(v.Len())
	}
	return fmt.Sprint(reflect.Indirect(v.Value).Interface())
}

func isList(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct
}

// walk visits every value, including the zero values that JSON leaves out. It uses reflection so that it cannot
// miss a field that is added to the snapshot.
func walk(s *gpu.Reading, visit func(value)) {
	walkValue(value{Value: reflect.ValueOf(s).Elem()}, visit)
}

func walkValue(v value, visit func(value)) {
	switch {
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			key, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
			field := Field(strings.TrimPrefix(string(v.field)+"."+key, "."))
			walkValue(value{field: field, place: strings.TrimPrefix(v.place+"."+key, "."), Value: v.Field(i)}, visit)
		}
	case isList(v.Value):
		visit(v)
		for i := range v.Len() {
			walkValue(value{field: v.field, place: fmt.Sprintf("%s[%d]", v.place, i), Value: v.Index(i)}, visit)
		}
	case v.Type() == reflect.TypeFor[map[gpu.Counter]uint64]():
		for _, c := range gpu.Counters {
			visit(value{counterField(c), fmt.Sprintf("%s.%d", v.place, c), v.Value, c})
		}
	default:
		visit(v)
	}
}

// flatten returns the values of some fields, by their place.
func flatten(s gpu.Reading, fields []Field) map[string]string {
	values := map[string]string{}
	walk(&s, func(v value) {
		if slices.Contains(fields, v.field) {
			values[v.place] = v.String()
		}
	})
	return values
}
