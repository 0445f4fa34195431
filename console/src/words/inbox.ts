import { counted } from "../../../dist/model/text";

export const en = {
  inbox: {
    empty: "Nothing is waiting",
    emptyText: "New requests appear here as they arrive.",
    edited: "Edited",
    repeat: "Repeat",
    unseen: "Invisible characters",
    standing: "Standing approvals",
    keys: { move: "Move", open: "Open", select: "Select", approve: "Approve", reject: "Reject" },
    because: { own_call: "Made for you", not_asked: "For others to decide", voted: "You approved" },
    waiting: (number: number) => `${counted(number, "request")} waiting`,
    oldest: (number: number) => `The oldest ${number}. More appear as these are decided.`,
    quorum: (has: number, needs: number) => `${has} of ${needs} approvals`,
    select: (impact: string) => `Select: ${impact}`,
    selectAll: (tool: string, agent: string) => `Select every ${tool} by ${agent}`,
    selected: (number: number) => `${number} selected`,
    allowedBy: (name: string) => `allowed by ${name}`,
    stillWaiting: (number: number) => `Still waiting for someone else as well: ${number}.`,
    leftOut: (number: number) => `Left out, because you have approved them already or are not asked: ${number}.`,
    asAsked: (number: number) => `${number} as you asked`,
    followMore: (number: number) => `See how the other ${number} went`,
    dismiss: "Dismiss",
    setbacks: {
      repeated: "You had decided this already, so nothing was added.",
      unsure: "It is not known yet whether your decision was recorded.",
    },
    decideMany: {
      approve: (number: number) => `Approve ${counted(number, "request")}`,
      reject: (number: number) => `Reject ${counted(number, "request")}`,
    },
    decidedMany: {
      approve: (done: number, all: number) => `You approved ${done} of ${all}.`,
      reject: (done: number, all: number) => `You rejected ${done} of ${all}.`,
    },
  },
};

export const zh: typeof en = {
  inbox: {
    empty: "暂无待审批请求",
    emptyText: "新的请求会实时显示在这里。",
    edited: "已修改",
    repeat: "重复调用",
    unseen: "含不可见字符",
    standing: "生效中的预先批准",
    keys: { move: "移动", open: "打开", select: "选择", approve: "批准", reject: "驳回" },
    because: { own_call: "为你本人发起", not_asked: "由他人审批", voted: "你已批准" },
    waiting: (number) => `${number} 个请求等待审批`,
    oldest: (number) => `仅显示最早的 ${number} 个，处理后会显示更多。`,
    quorum: (has, needs) => `批准进度 ${has}/${needs}`,
    select: (impact) => `选择：${impact}`,
    selectAll: (tool, agent) => `选择 ${agent} 的全部 ${tool} 请求`,
    selected: (number) => `已选 ${number} 项`,
    allowedBy: (name) => `由 ${name} 批准`,
    stillWaiting: (number) => `其中 ${number} 个还需其他人批准。`,
    leftOut: (number) => `另有 ${number} 个你已批准或无需你审批，不在此列。`,
    asAsked: (number) => `${number} 个已按你的决定处理`,
    followMore: (number) => `查看其余 ${number} 个的结果`,
    dismiss: "知道了",
    setbacks: { repeated: "你此前已处理过，本次不重复计入。", unsure: "尚无法确认你的决定是否已记录。" },
    decideMany: { approve: (number) => `批准 ${number} 个请求`, reject: (number) => `驳回 ${number} 个请求` },
    decidedMany: {
      approve: (done, all) => `共 ${all} 个请求，你已批准 ${done} 个。`,
      reject: (done, all) => `共 ${all} 个请求，你已驳回 ${done} 个。`,
    },
  },
};
