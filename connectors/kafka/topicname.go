package kafka

import (
	"errors"
	"strings"
)

func checkTopicName(name string) error {
	const longest = 249
	illegal := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-'
	}
	if name == "" || name == "." || name == ".." || len(name) > longest || strings.ContainsFunc(name, illegal) {
		return errors.New("a topic's name has 1 to 249 of the characters a-z, A-Z, 0-9, dot, underscore and hyphen")
	}
	return nil
}
