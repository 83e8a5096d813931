package engine

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Problem is a fault in a node's config.
type Problem struct {
	// Key is the dotted path of the key at fault, such as "tls.ca_file" or
	// "urls.0". If it is empty or not in the file, the node itself is named.
	Key string
	// Message says what is wrong and what to do. It holds no secret.
	Message string
}

// Validator is a config struct with rules that its tags cannot express. A
// struct nested in a config may be one too; its keys are relative to itself.
type Validator interface {
	// Validate uses no network. It is called after defaults are filled in.
	Validate() []Problem
}

// Secret is a config value that must appear in no message, such as a password
// or a URL that may hold one. It prints as [redacted]; convert it to a string to use it.
type Secret string

const redacted = "[redacted]"

func (Secret) String() string { return redacted }

// GoString hides the secret from %#v.
func (Secret) GoString() string { return redacted }

// MarshalText hides the secret from encoders and loggers.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// Path is a config value that names a file.
type Path struct {
	// Given is the path as the pipeline file has it. It stays the same when the file's folder moves.
	Given string
	// Resolved is the path to open: a relative one starts at the pipeline file's folder.
	Resolved string
}

// ByteSize is a config value such as 5MB or 5MiB.
type ByteSize int64

var byteUnits = map[string]float64{
	"": 1, "b": 1,
	"kb": 1e3, "mb": 1e6, "gb": 1e9,
	"kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
}

// UnmarshalText reads a number with an optional unit.
func (s *ByteSize) UnmarshalText(text []byte) error {
	lower := strings.ToLower(string(text))
	digits := strings.TrimRight(lower, "abcdefghijklmnopqrstuvwxyz")
	unit, known := byteUnits[lower[len(digits):]]
	n, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if !known || err != nil || n < 0 || math.IsNaN(n) {
		return errors.New("write a size such as 500KB, 5MB or 5MiB")
	}
	if n*unit >= math.MaxInt64 {
		return fmt.Errorf("a size must be below %d bytes", int64(math.MaxInt64))
	}
	*s = ByteSize(n * unit)
	return nil
}
