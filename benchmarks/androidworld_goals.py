"""What makes the goal of an AndroidWorld task true, done through the device's shell."""

import re

NOTES = "/storage/emulated/0/Documents/Markor"
MAPS = "/data/media/0/Android/data/net.osmand/files"
GPX = '<gpx xmlns="http://www.topografix.com/GPX/1/1">{}</gpx>'


def write(device, path, text="data"):
    device.push(text.encode(), path)


def switch(device, task):
    undoes = task.name.endswith("Verify")
    if "max_or_min" in task.params:
        level = 100 if undoes else {"max": 255, "min": 1}[task.params["max_or_min"]]
        return device.shell(f"settings put system screen_brightness {level}")
    radio = "wifi" if "Wifi" in task.name else "bluetooth"
    is_on = (task.params["on_or_off"] == "on") != undoes
    device.shell(["svc", radio, "enable" if is_on else "disable"])


def create(device, task, suffix=""):
    check = task.create_file_task
    path = f"{check.data_directory}/{check.params['file_name']}{suffix}"
    write(device, path, check.params.get("text") or "data")


def move(device, task):
    check = task.move_file_task
    source = f"{check.source_directory}/{check.params['file_name']}"
    device.shell(["mv", source, check.dest_directory])


def delete(device, task):
    check = task.delete_file_task
    device.shell(["rm", f"{check.data_directory}/{check.params['file_name']}"])


def edit(device, task):
    given, before = task.params, task.original_content
    texts = {
        "header": f"{given.get('header')}\n{before}",
        "footer": f"{before}\n{given.get('footer')}",
        "replace": given.get("replace_text"),
    }
    write(device, f"{NOTES}/{given['file_name']}", texts[given["edit_type"]])


def rewrite(device, task):
    given = task.params
    device.shell(["rm", f"{NOTES}/{given['original_name']}"])
    text = given.get("updated_content") or f"{given['header']}\n\n{given['original_content']}\n"
    write(device, f"{NOTES}/{given['new_name']}", text)


def merge(device, task):
    parts = (task.params[f"file{number}_content"] for number in (1, 2, 3))
    write(device, f"{NOTES}/{task.params['new_file_name']}", "\n\n".join(parts))


def favourite(device, task):
    point = f"<wpt><name>{task.params['location']}</name></wpt>"
    write(device, f"{MAPS}/favorites/favorites.gpx", GPX.format(point))


def track(device, task):
    points = "".join(f'<trkpt lat="{x}" lon="{y}"/>' for x, y in task._target_waypoint_coords)
    write(device, f"{MAPS}/tracks/a.gpx", GPX.format(f"<trk><trkseg>{points}</trkseg></trk>"))


def recordings():
    from android_world.env.device_constants import AUDIORECORDER_DATA

    return AUDIORECORDER_DATA


GOALS = {
    "System(Wifi|Bluetooth|Brightness).*": switch,
    "TurnOffWifiAndTurnOnBluetooth": lambda d, t: d.shell("svc wifi disable; svc bluetooth enable"),
    "Markor(CreateNote|CreateNoteFromClipboard|Transcribe.*)|SimpleDrawProCreateDrawing": create,
    "MarkorMoveNote|FilesMoveFile": move,
    "MarkorDeleteNote|FilesDeleteFile": delete,
    "MarkorEditNote": edit,
    "MarkorChangeNoteContent|MarkorAddNoteHeader": rewrite,
    "MarkorMergeNotes": merge,
    "MarkorCreateFolder": lambda d, t: d.shell(["mkdir", f"{NOTES}/{t.params['folder_name']}"]),
    "MarkorDeleteAllNotes": lambda d, t: d.shell(f"rm {NOTES}/*"),
    "MarkorDeleteNewestNote": lambda d, t: d.shell(
        ["rm", t.initial_file_list_sorted[-1].full_path]
    ),
    "CameraTakePhoto": lambda d, t: write(d, "/sdcard/Pictures/new.jpg"),
    "CameraTakeVideo": lambda d, t: write(d, "/sdcard/Movies/new.mp4"),
    "AudioRecorderRecordAudio": lambda d, t: write(d, f"{recordings()}/new.m4a"),
    "AudioRecorderRecordAudioWithFileName": lambda d, t: create(d, t, ".m4a"),
    "OsmAndFavorite": favourite,
    "OsmAndTrack": track,
    "SaveCopyOfReceiptTaskEval": lambda d, t: write(d, f"/sdcard/Download/{t.params['file_name']}"),
}


def goal_of(name):
    return next((goal for pattern, goal in GOALS.items() if re.fullmatch(pattern, name)), None)
