// Package setting declares and parses the keys of the configuration. A built-in check uses it to own its keys.
package setting

// Key is one setting, bound to its field.
type Key struct {
	Name string
	Set  func(Value) error
	Get  func() Value
	// Help says what the key does, in Markdown, for the manual.
	Help string
}

// Described returns the key with its Help.
func (k Key) Described(help string) Key {
	k.Help = help
	return k
}

// Bind makes a Key. The field holds its default, and keeps its value if parse refuses a new one.
func Bind[T any](name string, field *T, parse Parser[T]) Key {
	return Key{Name: name, Get: func() Value { return *field }, Set: func(v Value) error {
		parsed, err := parse(v)
		if err == nil {
			*field = parsed
		}
		return err
	}}
}

// Table is a pointer to a built-in check's settings. They reach the check as JSON.
type Table interface {
	// Keys are those of [checks.NAME], apart from enabled, timeout and command.
	Keys() []Key
}
