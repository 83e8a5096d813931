package retry

import "errors"

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// Transient marks err as one that may go away. It returns nil for nil.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return transientError{err}
}

// IsTransient reports whether err or an error that it wraps was marked by Transient.
func IsTransient(err error) bool { return errors.As(err, new(transientError)) }
