PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
MANDIR ?= $(PREFIX)/share/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d

# profd reads /etc/profd whatever the prefix. Without root, only a staging directory gets a copy.
CONFDIR := $(DESTDIR)/etc/profd
IS_ROOT = [ "$$(id -u)" = 0 ]
SYSTEMD_RUNS = [ -z "$(DESTDIR)" ] && $(IS_ROOT) && [ -d /run/systemd/system ]
UNIT_IS_FOUND = systemd-analyze unit-paths | grep -qxF "$(UNITDIR)"

.PHONY: install uninstall

install: all
	install -D -m 755 $(BUILD)/profd "$(DESTDIR)$(SBINDIR)/profd"
	install -D -m 755 $(BUILD)/profctl "$(DESTDIR)$(BINDIR)/profctl"
	install -D -m 644 docs/profd.8 "$(DESTDIR)$(MANDIR)/man8/profd.8"
	install -D -m 644 docs/profctl.1 "$(DESTDIR)$(MANDIR)/man1/profctl.1"
	install -D -m 644 systemd/profd.sysusers "$(DESTDIR)$(SYSUSERSDIR)/profd.conf"
	sed 's|@SBINDIR@|$(SBINDIR)|' systemd/profd.service | \
		install -D -m 644 /dev/stdin "$(DESTDIR)$(UNITDIR)/profd.service"
	@if [ -e "$(CONFDIR)/profd.conf" ] || [ -L "$(CONFDIR)/profd.conf" ]; then \
		echo "Keeping $(CONFDIR)/profd.conf"; \
	elif [ -n "$(DESTDIR)" ] || $(IS_ROOT); then \
		install -d "$(CONFDIR)/conf.d" && install -m 644 systemd/profd.conf "$(CONFDIR)"; \
	fi
	@if $(SYSTEMD_RUNS); then set -e; \
		systemd-sysusers "$(SYSUSERSDIR)/profd.conf"; \
		$(UNIT_IS_FOUND) || systemctl link "$(UNITDIR)/profd.service"; \
		systemctl daemon-reload; \
		echo "Start it with: systemctl enable --now profd"; \
	fi

# The rotated files, the group and an edited configuration stay.
uninstall:
	@if $(SYSTEMD_RUNS) && [ -e "$(UNITDIR)/profd.service" ]; then \
		systemctl stop profd && systemctl disable --no-reload profd; \
	fi
	rm -f "$(DESTDIR)$(SBINDIR)/profd" "$(DESTDIR)$(BINDIR)/profctl" \
		"$(DESTDIR)$(MANDIR)/man8/profd.8" "$(DESTDIR)$(MANDIR)/man1/profctl.1" \
		"$(DESTDIR)$(SYSUSERSDIR)/profd.conf" "$(DESTDIR)$(UNITDIR)/profd.service"
	@if [ -w "$(CONFDIR)" ] && cmp -s systemd/profd.conf "$(CONFDIR)/profd.conf"; then \
		rm "$(CONFDIR)/profd.conf"; \
		find "$(CONFDIR)" -type d -empty -delete; \
	fi
	@if $(SYSTEMD_RUNS); then systemctl daemon-reload; fi
